# Downbeat itself, in the cluster. docs/scaling.md says what to make first.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: downbeat
spec:
  replicas: 1
  serviceName: downbeat
  selector:
    matchLabels: { app: downbeat }
  template:
    metadata:
      labels: { app: downbeat }
    spec:
      serviceAccountName: downbeat
      securityContext:
        { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: downbeat
          image: downbeat # built from ../Dockerfile
          args: [run, --config, /config/config.toml, --log-format, json]
          envFrom:
            - secretRef: { name: downbeat }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
          volumeMounts:
            - { name: data, mountPath: /home/node }
            - { name: config, mountPath: /config }
      volumes:
        - { name: config, configMap: { name: downbeat } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
