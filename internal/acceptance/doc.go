// Package acceptance tests drover from end to end: the shop on a real Redis goes in, and reports,
// metrics and logs come out.
package acceptance
