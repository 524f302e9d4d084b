apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: doctor
replacements:
  - source: { kind: Deployment, fieldPath: spec.template.spec.containers.0.args }
    targets:
      - select: { kind: Deployment }
        fieldPaths: ["spec.template.spec.initContainers.[name=doctor].args"]
        options: { create: true }
  - source: { kind: Deployment, fieldPath: spec.template.spec.containers.0.env }
    targets:
      - select: { kind: Deployment }
        fieldPaths: ["spec.template.spec.initContainers.[name=doctor].env"]
        options: { create: true }
  - source: { kind: Deployment, fieldPath: spec.template.spec.containers.0.resources }
    targets:
      - select: { kind: Deployment }
        fieldPaths: ["spec.template.spec.initContainers.[name=doctor].resources"]
        options: { create: true }
  - source: { kind: Deployment, fieldPath: spec.template.spec.containers.0.securityContext }
    targets:
      - select: { kind: Deployment }
        fieldPaths: ["spec.template.spec.initContainers.[name=doctor].securityContext"]
        options: { create: true }
  - source: { kind: Deployment, fieldPath: spec.template.spec.containers.0.volumeMounts }
    targets:
      - select: { kind: Deployment }
        fieldPaths: ["spec.template.spec.initContainers.[name=doctor].volumeMounts"]
        options: { create: true }
  - source: { kind: Deployment, fieldPath: spec.template.spec.containers.0.workingDir }
    targets:
      - select: { kind: Deployment }
        fieldPaths: ["spec.template.spec.initContainers.[name=doctor].workingDir"]
        options: { create: true }
