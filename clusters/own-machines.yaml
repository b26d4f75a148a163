# Machines that you reach by SSH. Replace each CHANGE-ME; see docs/guides/clusters.md.
# Each needs rsync and the same Python, 3.11 or later, with its venv module.
cluster_name: olora-ray
auth_mode: token

provider:
  type: local
  head_ip: CHANGE-ME
  worker_ips: [CHANGE-ME]

auth:
  ssh_user: CHANGE-ME
  ssh_private_key: ~/.ssh/CHANGE-ME  # It is copied to the head, which logs in to the workers.

# Paths are relative to the repository root: run `ray up` there.
file_mounts:
  ~/olora-ray/olora_ray: olora_ray
  ~/olora-ray/pyproject.toml: pyproject.toml
  ~/olora-ray/constraints.txt: constraints.txt
  ~/olora-ray/README.md: README.md
  ~/olora-ray/clusters/install.sh: clusters/install.sh
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/olora-ray/clusters/install.sh

# The results go to a folder that every machine mounts, or to a bucket.
# Jobs inherit the head's environment. The dashboard is reached through `ray dashboard`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536;
    OLORA_RAY_PRESET=paper OLORA_RAY_RESULTS=/CHANGE-ME/olora_results
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
