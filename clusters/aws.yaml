# A CPU head and up to four spot GPUs on AWS. Replace each CHANGE-ME; see docs/guides/clusters.md.
cluster_name: olora-ray
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # Terminate idle machines: a stopped one still pays for its disk.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # Nothing trains here.
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &image ami-CHANGE-ME  # Deep Learning Base OSS Nvidia Driver GPU AMI, Ubuntu 24.04
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, DeleteOnTermination: true}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge  # One A10G, 24 GB
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      # Ray gives this profile to the head alone, but workers write to the bucket too.
      IamInstanceProfile: {Name: ray-autoscaler-v1}

# Paths are relative to the repository root: run `ray up` there.
file_mounts:
  ~/olora-ray/olora_ray: olora_ray
  ~/olora-ray/pyproject.toml: pyproject.toml
  ~/olora-ray/constraints.txt: constraints.txt
  ~/olora-ray/README.md: README.md
  ~/olora-ray/clusters/install.sh: clusters/install.sh
rsync_exclude: ["**/__pycache__"]

initialization_commands:
  # A new machine may still be running its own updates, which hold apt's locks.
  - timeout 600 bash -c "until sudo apt-get update && sudo apt-get install -y python3-venv; do sleep 10; done"
setup_commands:
  - bash ~/olora-ray/clusters/install.sh boto3
head_setup_commands: []
worker_setup_commands: []

# Jobs inherit the head's environment. The dashboard is reached through `ray dashboard`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    OLORA_RAY_PRESET=paper OLORA_RAY_RESULTS=s3://CHANGE-ME/olora
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
