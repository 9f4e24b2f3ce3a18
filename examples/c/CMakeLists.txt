# cmake -B build -D CMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(hal_examples C CXX)

find_package(hal 0.1 REQUIRED)
set(HAL_TARGET hal::hal CACHE STRING "hal::hal, or hal::hal_static for the static library")

add_executable(saxpy saxpy.c)
target_compile_features(saxpy PRIVATE c_std_99)
target_link_libraries(saxpy PRIVATE ${HAL_TARGET})

add_executable(replay replay.cpp)
target_compile_features(replay PRIVATE cxx_std_17)
target_link_libraries(replay PRIVATE ${HAL_TARGET})
