# A pool on a Ray cluster that KubeRay 1.5.1 or later runs. See docs/lab/deploy.md.
# Push the image of deploy/Dockerfile to your registry, and name it in the two `image` lines.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: condorlet
  annotations:
    # Run the commands below as they are. Each starts Ray with the operator's $KUBERAY_GEN_RAY_START_CMD.
    ray.io/overwrite-container-cmd: "true"
spec:
  rayVersion: "2.61.0"
  # The operator makes a token, keeps it in a Secret, and hands it to every pod.
  authOptions:
    mode: token
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # no jobs beside the queue
      include-dashboard: "false"
      object-store-memory: "83886080"
    template:
      metadata:
        labels:
          app.kubernetes.io/component: condorlet-head
      spec:
        automountServiceAccountToken: false
        terminationGracePeriodSeconds: 90
        securityContext:
          runAsNonRoot: true
          runAsUser: 9618
          runAsGroup: 9618
          fsGroup: 9618
          # Otherwise each mount would open the keys and the queue to the group.
          fsGroupChangePolicy: OnRootMismatch
        containers:
          - name: ray-head
            image: condorlet
            imagePullPolicy: IfNotPresent
            command: [/usr/bin/tini, --, /bin/bash, -ec]
            args:
              - |
                # Without this file, Ray asks the cloud's metadata address where it runs.
                echo '{}' > ~/ray_bootstrap_config.yaml
                eval "${KUBERAY_GEN_RAY_START_CMD/--block/}"
                exec condorlet up --ray-address auto --foreground --address condorlet --config /etc/condorlet/pool.conf
            env: &ray-settings
              # Ray ends a silent node's actors, and so its jobs. These outlast the default lease of 40 minutes.
              - {name: RAY_health_check_period_ms, value: "10000"}
              - {name: RAY_health_check_failure_threshold, value: "250"}
              - {name: RAY_gcs_rpc_server_reconnect_timeout_s, value: "2500"}
              # Short of memory, Ray would kill the startd and not the job that took it.
              - {name: RAY_memory_monitor_refresh_ms, value: "0"}
              # Jobs inherit both.
              - {name: RAY_worker_niceness, value: "0"}
              - {name: RAY_worker_oom_score_adjustment, value: "0"}
              # Ray opens its folder to everyone, so it goes inside one that jobs cannot enter.
              - {name: RAY_TMPDIR, value: /var/lib/ray}
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
            ports:
              - {name: gcs-server, containerPort: 6379}
            startupProbe:
              exec: {command: [condorlet, health]}
              periodSeconds: 5
              timeoutSeconds: 15
              failureThreshold: 60
            readinessProbe:
              exec: {command: [condorlet, health]}
              periodSeconds: 15
              timeoutSeconds: 15
            livenessProbe:
              exec: {command: [condorlet, health]}
              periodSeconds: 30
              timeoutSeconds: 15
              failureThreshold: 10
            resources:
              requests: {cpu: "1", memory: 2Gi}
              limits: {cpu: "2", memory: 2Gi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: queue, mountPath: /var/lib/condorlet}
              - {name: config, mountPath: /etc/condorlet, readOnly: true}
        volumes:
          - name: queue
            persistentVolumeClaim: {claimName: condorlet-queue}
          - name: config
            configMap: {name: condorlet}
  workerGroupSpecs:
    - groupName: workers
      replicas: 4
      minReplicas: 0
      maxReplicas: 100
      rayStartParams:
        object-store-memory: "83886080"
      template:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: ray-worker
              image: condorlet
              imagePullPolicy: IfNotPresent
              command: [/usr/bin/tini, --, /bin/bash, -ec]
              args:
                - eval "exec $KUBERAY_GEN_RAY_START_CMD"
              workingDir: /
              env: *ray-settings
              # The operator's own probes need wget and Ray's dashboard. `ray start` ends if the raylet does.
              readinessProbe: &raylet-runs
                exec: {command: [/bin/sh, -c, "grep -qsx raylet /proc/[0-9]*/comm"]}
                periodSeconds: 10
              livenessProbe:
                <<: *raylet-runs
                initialDelaySeconds: 120
              # What each worker advertises, less RESERVED_MEMORY.
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              # Root, with only what it takes to run each job under a uid that cannot read Ray's token.
              securityContext:
                runAsUser: 0
                runAsGroup: 9618
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL], add: [CHOWN, KILL, SETGID, SETUID]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: condorlet
data:
  pool.conf: |
    # Ray's processes and the startd count against a pod's memory limit.
    RESERVED_MEMORY = 768
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: condorlet-queue
spec:
  # The queue is SQLite: use a block volume, not NFS.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: condorlet
spec:
  selector:
    ray.io/cluster: condorlet
    app.kubernetes.io/component: condorlet-head
  # Startds call the head while it is still starting.
  publishNotReadyAddresses: true
  ports:
    - {name: collector, port: 9618}
    - {name: schedd, port: 9619}
    - {name: negotiator, port: 9620}
    - {name: status, port: 9621}
---
# Ray's own ports are not encrypted, so only the cluster's pods may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: condorlet
spec:
  podSelector:
    matchLabels: {ray.io/cluster: condorlet}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {ray.io/cluster: condorlet}
    - ports:
        - {port: 9618, endPort: 9621}
