cmake_minimum_required(VERSION 3.20)
project(nnpkg LANGUAGES CXX)

option(NNPKG_WERROR "Treat warnings as errors" OFF)
option(NNPKG_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${NNPKG_WERROR}>:-Werror>)
if(NNPKG_SANITIZE)
  set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitize} -g -O1)
  add_link_options(${sanitize})
endif()
include_directories(nnpkg/runtime/include)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

add_subdirectory(native/core)
add_subdirectory(native/python)

# Each source in the op library is a kernel library of its own.
file(GLOB op_sources CONFIGURE_DEPENDS nnpkg/ops/*.cc)
foreach(source ${op_sources})
  get_filename_component(family ${source} NAME_WE)
  add_library(${family} MODULE ${source})
  install(TARGETS ${family} DESTINATION nnpkg/_native/ops)
endforeach()
