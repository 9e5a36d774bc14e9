#!/bin/sh
# The service is neither started nor restarted: that is the administrator's moment to choose.
set -e
if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers ${DPKG_ROOT:+"--root=$DPKG_ROOT"} zonerouter.conf
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
