# A robot with wheel odometry, an IMU and a dual-antenna RTK receiver. It knows its heading at rest.
# /tf_static must place the antenna to the centimetre: an error there is an error in the pose.
/**:
  ros__parameters:
    # Without a datum the map's origin is each run's first fix. Set one to reuse maps and waypoints.
    # datum: [48.2, 11.6, 500.0]   # latitude, longitude, altitude, each with a decimal point
    publish_odom_tf: true   # false if the base's driver sends odom -> base_link
    map_tf_lead: 0.1        # s; Nav2 then finds map -> odom without waiting
    sensors:
      imu:    {type: imu,      topic: imu/data, fuse: [angular_velocity, acceleration]}
      wheels: {type: odometry, topic: wheel/odom}
      # Set no `noise` here: only the receiver's covariance tells a fixed solution from a float one.
      gps:    {type: gps,      topic: gps/fix}
      # Imu or QuaternionStamped, anticlockwise from east. Its frame's x axis runs along the
      # antennas. For a heading clockwise from north, add `world: ned`.
      heading: {type: heading, topic: gps/heading}
