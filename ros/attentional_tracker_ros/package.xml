<?xml version="1.0"?>
<package format="3">
  <name>attentional_tracker_ros</name>
  <version>0.4.0</version>
  <description>The ROS 2 node of attentional-tracker, which must be installed with pip: images and detections in, tracks with stable ids out.</description>
  <maintainer email="maintainers@example.invalid">The attentional-tracker developers</maintainer>
  <license>NOASSERTION</license>

  <buildtool_depend>ament_cmake</buildtool_depend>

  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosidl_runtime_py</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend version_gte="4.0.0">vision_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
