"""Has gcloud_server.py make one call. The arguments are its socket, then gcloud's."""

import _socket  # socket itself takes longer to import than all the rest of this.
import marshal
import os
import sys

server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
server.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
request = marshal.dumps((sys.argv[2:], dict(os.environ), os.getcwd()))
server.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.recv(1)
os._exit((server.recv(1) or b"\x01")[0])
