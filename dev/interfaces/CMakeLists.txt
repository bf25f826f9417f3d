# dev/build_interfaces.py builds each package in this folder with a copy of this file in it.
cmake_minimum_required(VERSION 3.20)
get_filename_component(package "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
project(${package})

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

# The message packages used are the <depend> entries of package.xml.
ament_package_xml()
set(dependencies ${${PROJECT_NAME}_BUILD_DEPENDS})
foreach(dependency ${dependencies})
  find_package(${dependency} REQUIRED)
endforeach()

file(GLOB interfaces RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${dependencies})

ament_package()
