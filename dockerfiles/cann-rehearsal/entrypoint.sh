#!/bin/sh
cat /usr/share/bakeproof/rehearsal >&2
exec "$@"
