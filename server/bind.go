package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/beacon/beacon/server/internal/monitor"
	"github.com/beacon/beacon/server/internal/poller"
)

// bind opens the epoll set and both ports. If it fails, it leaves nothing open.
func (s *Server) bind() error {
	var err error
	s.poller, err = poller.New()
	if err != nil {
		return err
	}
	if err := s.bindClientPort(); err != nil {
		s.poller.Close()
		return err
	}
	if err := s.bindAdminPort(); err != nil {
		s.listener.close()
		s.poller.Close()
		return err
	}
	return nil
}

func (s *Server) bindClientPort() error {
	socket, addr, err := s.listen()
	if err != nil {
		return listenError("--listen", s.options.Listen, err)
	}
	if err := s.options.checkUpstream(addr); err != nil {
		socket.Close()
		return err
	}
	if err := s.poller.Add(socket, listenerTag); err != nil {
		socket.Close()
		return err
	}
	s.listener.socket = socket
	s.listener.addr = addr
	return nil
}

func (s *Server) listen() (poller.Socket, netip.AddrPort, error) {
	if s.options.Listener != nil {
		return poller.Adopt(s.options.Listener, s.options.socketUnsentBytes())
	}
	return poller.Listen(s.options.Listen, s.options.socketUnsentBytes())
}

func (s *Server) bindAdminPort() error {
	if s.options.Admin == "" {
		return nil
	}
	o := &s.options
	config := monitor.Config{
		Address:        o.Admin,
		MaxConnections: s.descriptors.admin,
		WriteMetrics:   s.writeMetrics,
		Readiness:      monitor.Readiness{ForAll: s.readiness, ForReads: s.readinessForReads},
		Handler:        o.AdminHandler,
		AllowPlain:     o.AdminAllowPlain,
	}
	var err error
	if o.AdminCert != "" {
		config.Certificate, err = monitor.LoadCertificate(o.AdminCert, o.AdminKey, o.Logger)
		if err != nil {
			return fmt.Errorf("%w; check --admin-cert and --admin-key", err)
		}
	}
	s.monitor, err = monitor.Listen(config)
	if err != nil {
		return listenError("--admin", s.options.Admin, err)
	}
	return nil
}

func listenError(flag, address string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the port is in use; stop what holds it, or choose another with %s", address, flag)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // The rest of it would repeat the address.
	}
	return fmt.Errorf("cannot listen on %s: %w; check %s", address, err, flag)
}

// checkUpstream refuses an upstream to which a relay could never succeed.
func (o *Options) checkUpstream(bound netip.AddrPort) error {
	if o.Upstream == "" {
		if o.Legacy == LegacyUpstream {
			return errors.New("there is no upstream to relay Ping and Peek to; give its address with --upstream")
		}
		return nil
	}
	upstream, err := net.ResolveTCPAddr("tcp", o.Upstream)
	if err != nil {
		return fmt.Errorf("cannot use the upstream %s: %w", o.Upstream, err)
	}
	if reaches(upstream, bound) {
		return fmt.Errorf("the upstream %s is this beacon itself; give the RAIDA server's address", o.Upstream)
	}
	return nil
}

// reaches reports whether a connection to target would arrive at the listener that is bound here.
func reaches(target *net.TCPAddr, bound netip.AddrPort) bool {
	switch {
	case target.Port != int(bound.Port()):
		return false
	case target.IP == nil || target.IP.IsUnspecified():
		return true
	case bound.Addr().IsUnspecified():
		return isOfThisMachine(target.IP)
	default:
		return target.AddrPort().Addr().Unmap() == bound.Addr().Unmap()
	}
}

func isOfThisMachine(ip net.IP) bool {
	if ip.IsLoopback() {
		return true
	}
	addrs, _ := net.InterfaceAddrs() // A sandbox may hide them, and then only loopback is known.
	return slices.ContainsFunc(addrs, func(a net.Addr) bool {
		own, ok := a.(*net.IPNet)
		return ok && own.IP.Equal(ip)
	})
}
