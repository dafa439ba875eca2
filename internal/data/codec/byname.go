package codec

// ByName returns the plan with a name, if this process has compiled exactly one. It looks at all of them.
func ByName(name string) (found *Plan) {
	for _, value := range plans.Range {
		if p := value.(*Plan); p.Name() == name {
			if found != nil {
				return nil
			}
			found = p
		}
	}
	return found
}
