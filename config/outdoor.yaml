# An outdoor robot with wheel odometry, an IMU and a plain GPS receiver. It needs no compass: the
# heading is found in the first metres driven. /tf_static must say where IMU and antenna sit.
/**:
  ros__parameters:
    # Without a datum the map's origin is each run's first fix. Set one to reuse maps and waypoints.
    # datum: [48.2, 11.6, 500.0]   # latitude, longitude, altitude, each with a decimal point
    publish_odom_tf: true   # false if the base's driver sends odom -> base_link
    map_tf_lead: 0.1        # s; Nav2 then finds map -> odom without waiting
    sensors:
      imu:    {type: imu,      topic: imu/data}
      wheels: {type: odometry, topic: wheel/odom}
      gps:    {type: gps,      topic: gps/fix}
