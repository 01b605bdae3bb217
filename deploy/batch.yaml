# Shares the photos of the claim `photos` among four Pods, which write a result for each into the claim `results`.
apiVersion: batch/v1
kind: Job
metadata:
  name: batch
spec:
  completionMode: Indexed
  completions: 4 # The count in --shard must be the same.
  parallelism: 4
  # An index that keeps failing fails the Job, once the others are done.
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
  template:
    metadata:
      annotations:
        module.wasm.image/variant: compat-smart
    spec:
      runtimeClassName: crun
      restartPolicy: Never
      # A guest gets no signals, and loses nothing by being killed.
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: batch
          image: localhost/batch:1
          args: [--shard, $(JOB_COMPLETION_INDEX)/4, /models/model.tflite, /photos, /results]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: 1
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: photos, mountPath: /photos, readOnly: true}
            - {name: results, mountPath: /results}
      volumes:
        - name: photos
          persistentVolumeClaim: {claimName: photos, readOnly: true}
        - name: results
          persistentVolumeClaim: {claimName: results}
