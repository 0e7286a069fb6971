package testserver

import (
	"math/rand/v2"
	"sync"
)

// replyFaults counts replies and decides which are lost.
type replyFaults struct {
	mu         sync.Mutex
	dropNext   int
	dropRate   float64
	random     *rand.Rand
	roundTrips int
	dropped    int
}

// DropNextReplies loses the next count replies: the server acts on the request, and the client's
// connection is cut before it hears so.
func (p *Proxy) DropNextReplies(count int) {
	p.faults.mu.Lock()
	defer p.faults.mu.Unlock()
	p.faults.dropNext = count
}

// DropReplies loses each reply with probability rate; zero turns that off. The same seed loses the
// same replies, counted in order of arrival.
func (p *Proxy) DropReplies(rate float64, seed uint64) {
	p.faults.mu.Lock()
	defer p.faults.mu.Unlock()
	p.faults.dropRate, p.faults.random = rate, rand.New(rand.NewPCG(seed, 0))
}

// RoundTrips returns how many replies the server has sent, lost ones included.
func (p *Proxy) RoundTrips() int {
	p.faults.mu.Lock()
	defer p.faults.mu.Unlock()
	return p.faults.roundTrips
}

// Dropped returns how many replies were lost, so that a test can check that its faults happened.
func (p *Proxy) Dropped() int {
	p.faults.mu.Lock()
	defer p.faults.mu.Unlock()
	return p.faults.dropped
}

func (f *replyFaults) admitReply() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.roundTrips++
	if f.dropNext > 0 {
		f.dropNext--
	} else if f.dropRate <= 0 || f.random.Float64() >= f.dropRate {
		return true
	}
	f.dropped++
	return false
}
