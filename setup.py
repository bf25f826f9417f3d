from glob import glob

from setuptools import find_packages, setup

PACKAGE = "kf_fusion"

# The metadata stays here, not in pyproject.toml, because colcon reads it from this call.
setup(
    name=PACKAGE,
    version="0.1.0",
    description="Fuses IMU, GPS and odometry into a pose, live in ROS 2 or from a bag.",
    maintainer="Kffusion maintainers",
    maintainer_email="maintainers@users.noreply.kffusion.example",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={f"{PACKAGE}.offline.report": ["*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.py")),
        (f"share/{PACKAGE}/config", glob("config/*.*")),
        (f"share/{PACKAGE}/gazebo", glob("gazebo/*.*")),
    ],
    install_requires=[
        "backports.zstd; python_version < '3.14'",
        "Jinja2",
        "joblib",
        "lz4",
        "matplotlib",
        "numba",
        "numpy",
        "orjson",
        "pymap3d",
        "PyYAML",
        "rosbags>=0.11",
        "scipy",
        "tqdm",
        "transforms3d",
    ],
    # colcon picks pytest as the test runner when it finds it here.
    extras_require={"dask": ["distributed"], "test": ["pytest"]},
    # numba keeps its cache beside the source files.
    zip_safe=False,
    entry_points={
        "console_scripts": [
            "kf_fusion = kf_fusion.cli:main",
            "fusion_node = kf_fusion.ros.main:main",
        ],
    },
)
