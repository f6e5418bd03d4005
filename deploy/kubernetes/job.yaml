# kubectl apply -f deploy/kubernetes/
# It needs the dask-kubernetes operator, the image in your registry, and a ReadWriteMany volume
# claim named dspur-data. Pin the image by its digest (name@sha256:…) if tags there can move.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dspur
spec:
  job:
    spec:
      restartPolicy: OnFailure  # the same command resumes from its store
      automountServiceAccountToken: false
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes: &volumes
        - {name: data, persistentVolumeClaim: {claimName: dspur-data}}
      containers:
        - name: client
          image: &image registry.example.org/dspur:0.2.0
          args: [dspur, scan, cohort.bed, --response, traits.tsv, --out, run.zarr, --scheduler, "tcp://dspur-scheduler:8786"]
          env: [{name: DASK_DSPUR__TIMEOUT, value: "600"}]
          volumeMounts: [{name: data, mountPath: /data}]
          resources: &resources
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard]
              volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
              resources: *resources
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --no-dashboard]
              resources: *resources
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {path: /health, port: http-dashboard}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: dspur, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
