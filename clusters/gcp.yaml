# A CPU head and up to four spot GPUs on Google Cloud. Replace each CHANGE-ME; see docs/guides/clusters.md.
cluster_name: olora-ray
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: gcp
  project_id: CHANGE-ME
  region: us-central1
  availability_zone: us-central1-a
  cache_stopped_nodes: false  # Delete idle machines: a stopped one still pays for its disk.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # Nothing trains here.
    node_config:
      machineType: n2-standard-8
      disks: &disk
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 100  # All five count toward the SSD quota, which starts at 500 GB.
            diskType: pd-balanced  # G2 machines take no standard disk.
            sourceImage: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      machineType: g2-standard-8  # One L4, 24 GB
      disks: *disk
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        onHostMaintenance: TERMINATE
        automaticRestart: false
      # Ray gives this account to the head alone, but workers write to the bucket too.
      serviceAccounts:
        - email: ray-autoscaler-sa-v1@CHANGE-ME.iam.gserviceaccount.com  # the project's id
          scopes: [https://www.googleapis.com/auth/devstorage.read_write]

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
  - bash ~/olora-ray/clusters/install.sh google-api-python-client cryptography
head_setup_commands: []
worker_setup_commands: []

# Jobs inherit the head's environment. The dashboard is reached through `ray dashboard`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    OLORA_RAY_PRESET=paper OLORA_RAY_RESULTS=gs://CHANGE-ME/olora
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
