/**:
  ros__parameters:
    frequency: 50.0
    sensors:
      imu:    {type: imu,      topic: imu/data}
      wheels: {type: odometry, topic: wheel/odom}
      gps:    {type: gps,      topic: gps/fix}
