package proxies

import (
	"io"
	"net"
	"sync"
)

func serveRelay(s setup, listener net.Listener) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer client.Close()
			pod, err := net.Dial("tcp", loopback(int(s.PodPort)))
			if err != nil {
				return
			}
			defer pod.Close()
			var upload sync.WaitGroup
			upload.Go(func() { relay(pod, client, false) })
			relay(client, pod, s.Bulk())
			upload.Wait()
		}()
	}
}

// relay copies until either side ends. For small messages, splicing costs more than it saves.
func relay(to, from net.Conn, splice bool) {
	if splice {
		_, _ = io.Copy(to, from)
	} else {
		_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 4096))
	}
	_ = to.(*net.TCPConn).CloseWrite()
}
