version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors
        - G115 # a codec converts between integer widths on purpose
        - G204 # running the command that the user named is the job
        - G304 # so is opening the file that the user named
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        pure:
          files: ["**/znode/*.go", "**/session/*.go", "**/watch/*.go", "**/internal/wire/*.go", "**/internal/state/*.go", "**/internal/nodename/*.go", "**/internal/watchqueue/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/roost/roost/znode
            - github.com/roost/roost/session
            - github.com/roost/roost/watch
            - github.com/roost/roost/internal/wire
          deny:
            - { pkg: os, desc: pure packages do no I/O }
            - { pkg: net$, desc: pure packages do no I/O }
        replication:
          files: ["**/internal/wal/*.go", "**/internal/replica/*.go", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/roost/roost/znode, desc: replication sees the state only as bytes }
            - { pkg: github.com/roost/roost/internal/state, desc: replication sees the state only as bytes }
            - { pkg: github.com/roost/roost/server, desc: replication sees the state only as bytes }
        clients:
          files: ["**/client/*.go", "**/lock/*.go", "**/registry/*.go", "**/config/*.go", "**/internal/serverlist/*.go", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/roost/roost/server, desc: clients and recipes work against any server }
            - { pkg: github.com/roost/roost/internal/state, desc: clients and recipes work against any server }
            - { pkg: github.com/roost/roost/internal/replica, desc: clients and recipes work against any server }
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gosec]
        text: "G(30[126]|404):" # test files need no secrecy, and seeded tests need math/rand
formatters:
  enable: [gofmt]
