# The rover of gazebo/field.sdf. Nothing is tuned.
/**:
  ros__parameters:
    use_sim_time: true
    datum: [48.2, 11.6, 500.0]  # the world's origin, so that map is Gazebo's world frame
    sensors:
      imu:
        type: imu
        topic: imu/data
        mount: [-0.1, 0.0, 0.3, 0.0, 0.0, 0.0]
        fuse: [angular_velocity, acceleration]
      wheels:
        type: odometry
        topic: wheel/odom
      gps:
        type: gps
        topic: gps/fix
        mount: [-0.35, 0.0, 0.6, 0.0, 0.0, 0.0]
