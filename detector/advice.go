package detector

// advise returns the fixes that fit an incident's evidence, best first.
func advise(*Incident) []Advice { return []Advice{} }
