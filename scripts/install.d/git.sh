# shellcheck shell=sh
# What plain `git push` is tested with: an SSH server, a forge, and two users of
# the pre-push hook.

debian_packages openssh-client openssh-server git-lfs pre-commit
conda_program gitea gitea=1.25.5
