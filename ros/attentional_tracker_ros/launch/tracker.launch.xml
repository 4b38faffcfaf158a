<launch>
  <arg name="image" default="image" description="The camera's topic"/>
  <arg name="detections" default="detections" description="A detector's Detection2DArray"/>
  <arg name="tracks" default="tracks" description="The topic to publish"/>
  <arg name="compressed" default="false" description="Whether the images are CompressedImage"/>
  <arg name="preset" default="default"/>
  <arg name="device" default="auto"/>

  <node pkg="attentional_tracker_ros" exec="tracker_node" name="tracker" output="screen">
    <remap from="image" to="$(var image)"/>
    <remap from="detections" to="$(var detections)"/>
    <remap from="tracks" to="$(var tracks)"/>
    <param name="compressed" value="$(var compressed)"/>
    <param name="preset" value="$(var preset)"/>
    <param name="device" value="$(var device)"/>
  </node>
</launch>
