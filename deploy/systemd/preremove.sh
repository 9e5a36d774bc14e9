#!/bin/sh
# On removal, as opposed to an upgrade, dpkg passes "remove" and rpm 0.
set -e
case "$1" in
remove | 0)
	if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
		systemctl disable --now zonerouter.service
	fi
	;;
esac
