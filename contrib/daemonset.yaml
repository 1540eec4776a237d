# Watches each node by itself, and serves its metrics on the node's port 9642.
# The image needs only railcheck and a GNU C library; for GPUs, the NVIDIA runtime adds NVML to it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: railcheck-watch
  labels:
    app.kubernetes.io/name: railcheck-watch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: railcheck-watch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: railcheck-watch
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9642"
    spec:
      # The node's own interfaces and name, and the processes of its other pods.
      hostNetwork: true
      hostPID: true
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: railcheck
          image: railcheck:0.1.0
          imagePullPolicy: IfNotPresent
          command: [railcheck, watch, --metrics, "0.0.0.0:9642", --fail-on, never]
          env:
            - name: RAILCHECK_HOME
              value: /var/lib/railcheck
            # The GPUs are read without taking any from the jobs.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
          ports:
            - name: metrics
              containerPort: 9642
          securityContext:
            # For /dev/kmsg. Without it, only the kernel's messages are missed.
            privileged: true
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          volumeMounts:
            - name: state
              mountPath: /var/lib/railcheck
            # Its folders' names tell which pod a process belongs to.
            - name: pod-logs
              mountPath: /var/log/pods
              readOnly: true
      volumes:
        - name: state
          hostPath:
            path: /var/lib/railcheck
            type: DirectoryOrCreate
        - name: pod-logs
          hostPath:
            path: /var/log/pods
