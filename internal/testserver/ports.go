package testserver

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// Ports come from below the ephemeral range, so that no outgoing connection can take the
	// port of a server that is down for a restart.
	lowestPort  = 20000
	highestPort = 32000
)

// portRange is a run of TCP ports that no other user of this package will pick. The claim is a UDP
// socket on each number: it works across test processes, and the kernel drops it if one crashes.
type portRange struct {
	first  int
	claims []*net.UDPConn
}

func reservePorts(count int) (*portRange, error) {
	for range 1000 {
		ports := &portRange{first: lowestPort + rand.IntN(highestPort-lowestPort)}
		for len(ports.claims) < count {
			if ports.claimNext() != nil {
				break
			}
		}
		if len(ports.claims) == count {
			return ports, nil
		}
		ports.release()
	}
	return nil, errors.New("no free port on loopback")
}

func (r *portRange) claimNext() error {
	ip, port := net.ParseIP(loopback), r.first+len(r.claims)
	claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip, Port: port})
	if err != nil {
		return err
	}
	if err := checkBindable(&net.TCPAddr{IP: ip, Port: port}); err != nil {
		return errors.Join(err, claim.Close())
	}
	r.claims = append(r.claims, claim)
	return nil
}

func checkBindable(addr *net.TCPAddr) error {
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

func (r *portRange) release() {
	for _, claim := range r.claims {
		_ = claim.Close()
	}
	r.claims = nil
}

func hostPort(host string, port int) string {
	return net.JoinHostPort(host, strconv.Itoa(port))
}
