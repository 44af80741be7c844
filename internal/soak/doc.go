// Package soak runs the drover program for a long time through restarts, failovers and other
// upsets, and plants incidents between them. `make soak` runs it.
package soak
