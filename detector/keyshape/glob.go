package keyshape

// Match reports whether key matches a Redis glob: * ? [abc] [^a-z] and \ to escape. It works on
// bytes and gives / no special meaning, unlike path.Match.
func Match(glob string, key []byte) bool {
	g, k := 0, 0
	starG, starK := -1, 0
	for k < len(key) {
		if g < len(glob) && glob[g] == '*' {
			g++
			if g == len(glob) {
				return true
			}
			starG, starK = g, k
			continue
		}
		if width, ok := matchByte(glob[g:], key[k]); ok {
			g, k = g+width, k+1
			continue
		}
		if starG < 0 {
			return false
		}
		starK++
		g, k = starG, starK
	}
	for g < len(glob) && glob[g] == '*' {
		g++
	}
	return g == len(glob)
}

// matchByte matches c against the first element of glob, and returns that element's width.
func matchByte(glob string, c byte) (width int, ok bool) {
	switch {
	case glob == "":
		return 0, false
	case glob[0] == '?':
		return 1, true
	case glob[0] == '\\' && len(glob) > 1:
		return 2, glob[1] == c
	case glob[0] != '[':
		return 1, glob[0] == c
	}
	i, negated := 1, len(glob) > 1 && glob[1] == '^'
	if negated {
		i++
	}
	for ; i < len(glob) && glob[i] != ']'; i++ {
		switch {
		case glob[i] == '\\' && i+1 < len(glob):
			i++
			ok = ok || glob[i] == c
		case i+2 < len(glob) && glob[i+1] == '-':
			ok = ok || min(glob[i], glob[i+2]) <= c && c <= max(glob[i], glob[i+2])
			i += 2
		default:
			ok = ok || glob[i] == c
		}
	}
	return min(i+1, len(glob)), ok != negated
}
