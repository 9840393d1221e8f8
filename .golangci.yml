version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - intrange
    - makezero
    - misspell
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: error-naming
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    # The arrows of docs/architecture.md. Each rule closes the module and opens what the folder may import:
    # the longest matching prefix wins. The leaves are open to all.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["**/errcode/**", "**/acl/**", "**/quota/**", "**/record/**", "**/priority/**", "**/internal/id/**", "**/internal/buffer/**", "**/internal/vfs/**",
                  "**/internal/wire/**", "**/internal/peer/**", "**/internal/certs/**", "**/internal/credential/**", "**/internal/suggest/**", "**/internal/warnings/**", "**/internal/datadir/**", "**/internal/metrics/**",
                  "**/storage/**", "**/isr/**", "**/metadata/**", "**/membership/**", "!$test"]
          deny: &module
            - pkg: github.com/sluicemq/sluice/
              desc: see the table of packages in docs/architecture.md
          allow:
            - &errcode github.com/sluicemq/sluice/errcode
            - &record github.com/sluicemq/sluice/record
            - &priority github.com/sluicemq/sluice/priority
            - &acl github.com/sluicemq/sluice/acl
            - &quota github.com/sluicemq/sluice/quota
            - &proto github.com/sluicemq/sluice/proto/
            - &id github.com/sluicemq/sluice/internal/id
            - &buffer github.com/sluicemq/sluice/internal/buffer
            - &vfs github.com/sluicemq/sluice/internal/vfs
            - &wire github.com/sluicemq/sluice/internal/wire
            - &peer github.com/sluicemq/sluice/internal/peer
            - &certs github.com/sluicemq/sluice/internal/certs
            - &credential github.com/sluicemq/sluice/internal/credential
            - &suggest github.com/sluicemq/sluice/internal/suggest
            - &warnings github.com/sluicemq/sluice/internal/warnings
            - &datadir github.com/sluicemq/sluice/internal/datadir
            - &metrics github.com/sluicemq/sluice/internal/metrics$
            - github.com/sluicemq/sluice/metadata$
        client:
          list-mode: lax
          files: ["**/client/**", "!$test"]
          deny: *module
          allow: [*credential, *acl, *certs, *errcode, *record, *priority, *id, *buffer, *wire, *suggest, *vfs,
                  github.com/sluicemq/sluice/proto/sluice/, github.com/sluicemq/sluice/client]
        replication:
          list-mode: lax
          files: ["**/replication/**", "!$test"]
          deny: *module
          allow: [*acl, *certs, *errcode, *record, *proto, *id, *buffer, *vfs, *peer,
                  github.com/sluicemq/sluice/storage, github.com/sluicemq/sluice/isr,
                  github.com/sluicemq/sluice/metadata, github.com/sluicemq/sluice/replication]
        controller:
          list-mode: lax
          files: ["**/controller/**", "!**/cmd/**", "!$test"]
          deny: *module
          allow: [*metrics, *quota, *credential, *acl, *errcode, *record, *priority, *proto, *id, *vfs, *wire, *peer, *suggest, *datadir,
                  github.com/sluicemq/sluice/metadata, github.com/sluicemq/sluice/membership,
                  github.com/sluicemq/sluice/controller]
        coordinator:
          list-mode: lax
          files: ["**/coordinator/**", "!$test"]
          deny: *module
          allow: [*acl, *errcode, *record, *priority, *proto, *id, *buffer, *suggest,
                  github.com/sluicemq/sluice/metadata, github.com/sluicemq/sluice/replication,
                  github.com/sluicemq/sluice/coordinator]
        balance:
          list-mode: lax
          files: ["**/balance/**", "!$test"]
          deny: *module
          allow: [*acl, *errcode, *id, github.com/sluicemq/sluice/metadata$]
        auth:
          list-mode: lax
          files: ["**/auth/**", "!$test"]
          deny: *module
          allow: [*record, *acl, *errcode, *id, *credential, *vfs, github.com/sluicemq/sluice/metadata$, &auth github.com/sluicemq/sluice/auth]
        broker:
          list-mode: lax
          files: ["**/broker/**", "!**/cmd/**", "!$test"]
          deny: *module
          allow: [*metrics, *quota, *auth, *credential, *acl, *errcode, *record, *proto, *id, *buffer, *vfs, *wire, *peer, *suggest, *datadir,
                  github.com/sluicemq/sluice/storage, github.com/sluicemq/sluice/isr,
                  github.com/sluicemq/sluice/metadata, github.com/sluicemq/sluice/membership,
                  github.com/sluicemq/sluice/replication, github.com/sluicemq/sluice/coordinator,
                  github.com/sluicemq/sluice/balance, github.com/sluicemq/sluice/broker]
        doors:
          list-mode: lax
          files: ["**/api/grpc/**", "**/api/kafka/**", "**/api/http/**", "**/api/limit/**", "!$test"]
          deny: *module
          allow: [*metrics, *quota, *auth, *credential, *certs, *acl, *errcode, *record, *proto, *id, *buffer, *wire, *suggest, *warnings,
                  github.com/sluicemq/sluice/broker, github.com/sluicemq/sluice/metadata,
                  github.com/sluicemq/sluice/coordinator/, github.com/sluicemq/sluice/api/kafka/, github.com/sluicemq/sluice/api/limit]
        gateway:
          list-mode: lax
          files: ["**/api/gateway/**", "!$test"]
          deny: *module
          allow: [*auth, *acl, *errcode, *record, *priority, *proto, *id, *buffer, *wire, github.com/sluicemq/sluice/client, github.com/sluicemq/sluice/api/limit]
        console:
          list-mode: lax
          files: ["**/api/console/**", "!$test"]
          deny: *module
          allow: [*auth, *errcode, *priority, *id, github.com/sluicemq/sluice/client, github.com/sluicemq/sluice/broker,
                  github.com/sluicemq/sluice/metadata, github.com/sluicemq/sluice/api/limit, github.com/sluicemq/sluice/internal/doctor]
        commands:
          list-mode: lax
          files: ["**/cmd/**", "!$test"]
          deny: *module
          allow: [github.com/sluicemq/sluice/internal/cli$]
        commands-share-only-their-parts:
          list-mode: lax
          files: ["**/internal/cli/*/*.go", "!$test"]
          deny:
            - {pkg: github.com/sluicemq/sluice/internal/cli, desc: "what commands share belongs in command, connect or reassign"}
          allow: [github.com/sluicemq/sluice/internal/cli/command, github.com/sluicemq/sluice/internal/cli/connect,
                  github.com/sluicemq/sluice/internal/cli/reassign]
        rules-do-no-io:
          list-mode: lax
          files: ["**/isr/**", "**/quota/**", "**/balance/**", "**/metadata/**", "**/coordinator/**", "!$test"]
          deny:
            - {pkg: os, desc: rules do no I/O}
            - {pkg: net, desc: rules do no I/O}
          allow: [net/netip] # addresses as values
        storage-uses-vfs:
          list-mode: lax
          files: ["**/storage/**", "**/replication/**", "!$test"]
          deny:
            - {pkg: os$, desc: all disk access goes through internal/vfs}
        prometheus-in-the-exporter-only:
          list-mode: lax
          files: ["!**/internal/metrics/exporter/**", "!$test"]
          deny:
            - {pkg: github.com/prometheus/, desc: count with internal/metrics}
        opentelemetry-in-otelsluice-only:
          list-mode: lax
          files: ["!**/client/otelsluice/**", "!$test"]
          deny:
            - {pkg: go.opentelemetry.io/, desc: the SDK offers hooks and interceptors instead}
            - {pkg: github.com/sluicemq/sluice/client/otelsluice, desc: it would link OpenTelemetry into every user}
        kafka-clients-in-tests-only:
          list-mode: lax
          files: ["!$test"]
          deny:
            - {pkg: github.com/twmb/franz-go/pkg/kgo, desc: for tests only}
            - {pkg: github.com/twmb/franz-go/pkg/kadm, desc: for tests only}
  exclusions:
    generated: strict
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/sluicemq/sluice
