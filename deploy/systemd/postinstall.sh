#!/bin/sh
# A running service is upgraded in place. One that is stopped stays so.
set -e
if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers ${DPKG_ROOT:+"--root=$DPKG_ROOT"} zonerouter.conf
fi
if [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	if systemctl is-active --quiet zonerouter.service && ! systemctl reload zonerouter.service; then
		echo 'zonerouter: the old process serves on; "journalctl -u zonerouter" says why.' >&2
	fi
fi
