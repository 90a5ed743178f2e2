package launch

// Become makes roost the server's next process, on the same zoo.cfg, ports and files.
func (s *Server) Become(roost Roost) { s.command = roost.prepare(s, map[string]string{}) }
