# A car with a speed signal, an IMU and a GPS receiver. Put base_link in the middle of the rear
# axle, which does not move sideways. /tf_static must say where IMU and antenna sit.
/**:
  ros__parameters:
    frequency: 100.0   # Hz; 0.3 m between outputs at 30 m/s
    sensors:
      imu: {type: imu, topic: imu/data, fuse: [angular_velocity, acceleration]}
      # Speed only: a turn rate worked out from the steering angle is wrong when the tyres slip.
      # For a TwistStamped or TwistWithCovarianceStamped, use `type: twist`.
      wheels: {type: odometry, topic: wheel/odom, fuse: [vx]}
      # A stamp 0.1 s late is 3 m at 30 m/s. `kf_fusion tune` finds the time_offset that mends it.
      gps: {type: gps, topic: gps/fix}
