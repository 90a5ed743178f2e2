# goreleaser release --clean             at a tag such as v1.2.3
# goreleaser release --clean --snapshot  anywhere, publishing nothing
version: 2
project_name: roost

builds:
  - main: ./cmd/roost
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/roost/roost/internal/version.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets:
      - linux_amd64
      - linux_arm64
      - darwin_amd64
      - darwin_arm64
      - windows_amd64

archives:
  - files: [LICENSE, "*.md", "docs/*"]
    format_overrides:
      - goos: windows
        formats: [zip]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The roost project
    homepage: https://github.com/roost/roost
    license: Apache-2.0
    section: net
    description: |-
      coordination service for ZooKeeper clients
      Service discovery, locks and watches, in one static binary.
    dependencies: [passwd]
    scripts:
      postinstall: packaging/postinst
      preremove: packaging/prerm
      postremove: packaging/postrm
    contents:
      - { src: packaging/zoo.cfg, dst: /etc/roost/zoo.cfg, type: config, file_info: { mode: 0644 } }
      - { src: packaging/roost.service, dst: /usr/lib/systemd/system/roost.service, file_info: { mode: 0644 } }
      - { src: cmd/roost/completions/bash, dst: /usr/share/bash-completion/completions/roost, file_info: { mode: 0644 } }
      - { src: cmd/roost/completions/zsh, dst: /usr/share/zsh/vendor-completions/_roost, file_info: { mode: 0644 } }
      - { src: cmd/roost/completions/fish, dst: /usr/share/fish/vendor_completions.d/roost.fish, file_info: { mode: 0644 } }
      - { src: LICENSE, dst: /usr/share/doc/roost/copyright, file_info: { mode: 0644 } }
      - { src: "docs/*", dst: /usr/share/doc/roost/, file_info: { mode: 0644 } }

checksum:
  name_template: checksums.txt

changelog:
  disable: true
