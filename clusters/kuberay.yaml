# A CPU head and up to four GPUs, for KubeRay 1.6 or later. Replace each CHANGE-ME; see
# docs/guides/clusters.md. The image is built from clusters/Dockerfile.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: olora-ray
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"  # Nothing trains here.
      dashboard-host: "127.0.0.1"  # It is reached through `kubectl port-forward`.
      disable-usage-stats: "true"
    template:
      spec:
        serviceAccountName: &account CHANGE-ME  # One that may write to the bucket
        containers:
          - name: ray-head
            image: &image CHANGE-ME/olora-ray:latest
            env:
              - {name: OLORA_RAY_PRESET, value: paper}
              - {name: OLORA_RAY_RESULTS, value: "s3://CHANGE-ME/olora"}
              # With this, a job can look up how far the cluster may grow.
              - name: RAY_CLUSTER_NAMESPACE
                valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            resources:
              limits: {cpu: "4", memory: 24Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          serviceAccountName: *account
          # For spot machines, add your provider's nodeSelector and toleration.
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              resources:
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
