# An indoor base with wheel odometry and an IMU. The node sends odom -> base_link, so turn that
# off in the base's driver. /tf_static must say where the IMU sits.
/**:
  ros__parameters:
    planar: true            # a level floor
    publish_map_tf: false   # AMCL or SLAM sends map -> odom
    sensors:
      # Steel and motors bend a compass indoors, so the IMU's own orientation is left out.
      imu:    {type: imu,      topic: imu/data, fuse: [angular_velocity, acceleration]}
      wheels: {type: odometry, topic: wheel/odom}
