"""Tracking in ROS 2. Only `node` needs rclpy."""
