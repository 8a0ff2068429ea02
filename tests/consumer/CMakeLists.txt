cmake_minimum_required(VERSION 3.16)
project(app CXX)
find_package(tensorf 0.1 REQUIRED)

add_executable(linked app.cpp)
target_compile_definitions(linked PRIVATE LINKED)
target_link_libraries(linked tensorf::tensorf)

add_executable(single app.cpp)
target_link_libraries(single tensorf::single)
