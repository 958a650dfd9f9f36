"""`SpeakerLibrary`: storage, enrolment, and names for clips and turns."""
