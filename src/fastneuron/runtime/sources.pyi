# Only other compiled modules use this one, through sources.pxd.
