# For `make wheels`: a recent GCC, with the C and C++ libraries of an old Linux. The result uses the
# system's own libstdc++, so that exceptions pass between it, an app and a package's kernels.
#
# The environment gives NNPKG_WHEEL_ARCH, and NNPKG_WHEEL_TOOLS, the folder that the Makefile fills.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR $ENV{NNPKG_WHEEL_ARCH})
set(triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_CXX_COMPILER $ENV{NNPKG_WHEEL_TOOLS}/bin/${triple}-g++)

set(old $ENV{NNPKG_WHEEL_TOOLS}/libstdcxx)
set(headers ${old}/${triple}/include/c++/8.5.0)
set(flags "-nostdinc++ -isystem \"${headers}\" -isystem \"${headers}/${triple}\"")
# The old std::function moves by swapping with storage that it has not set.
set(CMAKE_CXX_FLAGS "${flags} -Wno-uninitialized -Wno-maybe-uninitialized" CACHE STRING "" FORCE)
# conda-forge keeps a cross compiler's library apart from the host's.
set(CMAKE_CXX_STANDARD_LIBRARIES
    "-L\"${old}/${triple}/lib\" -L\"${old}/lib\" \"${CMAKE_CURRENT_LIST_DIR}/call_terminate.cc\"")
