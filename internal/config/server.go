package config

// Server is the settings of `serve`.
type Server struct {
	Listen string
}

func (s *Server) settings() []setting {
	return []setting{
		{"listen", &s.Listen, "the `address` to listen on"},
	}
}
