package model

import "testing"

func TestClientSharesOfLoadsWithoutWeight(t *testing.T) {
	var tally Clients
	tally.Add("10.0.0.1", 0)
	clients := tally.Busiest()
	if tally.Scale(clients, 40); clients[0].Loads != 0 {
		t.Errorf("a client with no samples has %d loads, want 0", clients[0].Loads)
	}
}
