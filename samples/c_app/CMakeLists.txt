# cmake -S . -B build -Dnnpkg_DIR="$(nnpkg config --cmakedir)" && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(c_app LANGUAGES C)

find_package(nnpkg REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE nnpkg::nnpkg)
