"""The plans for the SDP to expect once a part of H, a *candidate*, has been observed."""
