apiVersion: apps/v1
kind: Deployment
metadata:
  name: leasefence
spec:
  # Servers keep nothing of their own, so any number can share the Redis.
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: leasefence}
  template:
    metadata:
      labels: {app.kubernetes.io/name: leasefence}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the preStop sleep and timeouts.stop together.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: leasefence}
      containers:
        - name: leasefence
          image: leasefence
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: redis, key: password}
            - name: LEASEFENCE_REDIS
              value: redis://:$(REDIS_PASSWORD)@redis:6379
          ports:
            - {name: http, containerPort: 7433}
          # A restart would not mend Redis, so only readiness asks about the store.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # Requests keep arriving until every node has heard that this pod is leaving.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder, since a subPath mount would never see a changed Secret.
            - {name: keys, mountPath: /etc/leasefence, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: keys, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: leasefence
  labels: {app.kubernetes.io/name: leasefence}
spec:
  selector: {app.kubernetes.io/name: leasefence}
  ports:
    - {name: http, port: 7433, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: leasefence
spec:
  maxUnavailable: 1
  # Otherwise a Redis outage, which makes every server unready, would block node drains.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: leasefence}
