version: "2"
run:
  tests: true
  build-tags: [dataimage]
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    depguard:
      rules:
        worker:
          list-mode: lax
          files: ['${base-path}/internal/worker/**', '!$test']
          deny: &ours [{pkg: github.com/dashback/sandbox, desc: imports run one way; see docs/architecture.md}]
          allow:
            - github.com/dashback/sandbox/internal/worker
            - github.com/dashback/sandbox/client
            - github.com/dashback/sandbox/executor
            - github.com/dashback/sandbox/vfs
            - github.com/dashback/sandbox/docker/sandbox
            - github.com/dashback/sandbox/internal/inspect
            - github.com/dashback/sandbox/internal/protocol
            - github.com/dashback/sandbox/internal/guest
            - github.com/dashback/sandbox/internal/platform
            - github.com/dashback/sandbox/tasks
        enqueue:
          list-mode: lax
          files: ['${base-path}/internal/enqueue/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/internal/enqueue
            - github.com/dashback/sandbox/client
            - github.com/dashback/sandbox/internal/protocol
            - github.com/dashback/sandbox/internal/platform
            - github.com/dashback/sandbox/tasks
        client:
          list-mode: lax
          files: ['${base-path}/client/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/internal/protocol
            - github.com/dashback/sandbox/internal/platform
            - github.com/dashback/sandbox/tasks
        executor:
          list-mode: lax
          files: ['${base-path}/executor/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/executor/internal
            - github.com/dashback/sandbox/internal/guest
            - github.com/dashback/sandbox/internal/platform
        vfs:
          list-mode: lax
          files: ['${base-path}/vfs/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/vfs/internal
            - github.com/dashback/sandbox/internal/inspect
            - github.com/dashback/sandbox/internal/guest
            - github.com/dashback/sandbox/internal/platform
            - github.com/dashback/sandbox/tasks
        protocol:
          list-mode: lax
          files: ['${base-path}/internal/protocol/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/internal/protocol
            - github.com/dashback/sandbox/tasks
        platform:
          list-mode: lax
          files: ['${base-path}/internal/platform/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/internal/platform/managed
            - github.com/dashback/sandbox/internal/guest
        guest:
          list-mode: lax
          files: ['${base-path}/internal/guest/**', '${base-path}/cmd/sandbox-init/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/internal/guest
        inspect:
          list-mode: lax
          files: ['${base-path}/internal/inspect/**', '!$test']
          deny: *ours
          allow:
            - github.com/dashback/sandbox/tasks
        tasks:
          list-mode: lax
          files: ['${base-path}/tasks/**', '!$test']
          deny: *ours
        docker:
          list-mode: lax
          files: ['!${base-path}/internal/platform/engine/**', '!$test']
          deny: [{pkg: github.com/docker/docker, desc: every Docker call belongs in internal/platform/engine}]
        postgres:
          list-mode: lax
          files: ['!${base-path}/vfs/internal/postgres/**', '!${base-path}/internal/testkit/**', '!$test']
          deny: [{pkg: github.com/jackc/pgx, desc: every statement belongs in vfs/internal/postgres}]
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # Messages may begin with a name such as Redis or Postgres.
      checks: [all, -ST1005]
    revive:
      enable-default-rules: true
      rules:
        - name: error-strings
          disabled: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
