# The core, as a static library for the extension module or for a C program.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(nnpkg_core STATIC ${sources})
target_include_directories(nnpkg_core PUBLIC .)
target_link_libraries(nnpkg_core PUBLIC ${CMAKE_DL_LIBS} -pthread)
