version: 2
project_name: taskledger
dist: target/release-files

before:
  hooks:
    - mkdir -p target/extra-files
    - sh -c 'sed "s|@RELEASE_URL@|$RELEASE_URL|" install.sh > target/extra-files/install.sh'
    - python3 -m build --wheel --outdir target/extra-files clients/python

builds:
  - builder: rust
    flags: [--release, --locked]
    targets:
      - x86_64-unknown-linux-gnu
      - aarch64-unknown-linux-gnu
      - x86_64-apple-darwin
      - aarch64-apple-darwin

archives:
  - name_template: "taskledger-{{ .Os }}-{{ .Arch }}"
    files: [README.md, CHANGELOG.md, docs, examples]

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: target/extra-files/*

release:
  extra_files:
    - glob: target/extra-files/*

changelog:
  disable: true
