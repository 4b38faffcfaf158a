cmake_minimum_required(VERSION 3.20)
project(attentional_tracker_ros NONE)

find_package(ament_cmake REQUIRED)

install(PROGRAMS scripts/tracker_node DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY launch DESTINATION share/${PROJECT_NAME})

ament_package()
