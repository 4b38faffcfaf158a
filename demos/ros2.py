"""A ROS 2 node that tracks, and steers towards its first target. Start one on the topic `targets`."""

import rclpy
from geometry_msgs.msg import Twist
from vision_msgs.msg import Detection2DArray

from tracker.integrations.ros.node import attach

WIDTH, GAIN = 640, 1.5

rclpy.init()
node = rclpy.create_node("follower")
attach(node)
wheels = node.create_publisher(Twist, "cmd_vel", 1)


def steer(tracks: Detection2DArray) -> None:
    command = Twist()
    # A lost target is left out of the message, so the robot stops.
    if tracks.detections:
        command.angular.z = GAIN * (0.5 - tracks.detections[0].bbox.center.position.x / WIDTH)
    wheels.publish(command)


node.create_subscription(Detection2DArray, "tracks", steer, 1)
rclpy.spin(node)
